// A sensor made of the npm package lora-packet. It joins, sends a confirmed reading, and prints the answer.
// Arguments: PORT DEVEUI APPKEY PAYLOAD
const dgram = require("dgram");
const { once } = require("events");
const lora = require("lora-packet");

const hex = (text) => Buffer.from(text, "hex");
const [port, devEui, appKey, payload] = [Number(process.argv[2]), ...process.argv.slice(3).map(hex)];
const [up, down] = [dgram.createSocket("udp4"), dgram.createSocket("udp4")];
const header = (kind) => Buffer.concat([Buffer.from([2, 0, 1, kind]), hex("aa555a0000000002")]);

async function exchange(socket, datagram) {
  socket.send(datagram, port, "127.0.0.1");
  return (await once(down, "message"))[0];
}

async function transmit(packet) {
  const data = packet.getPHYPayload().toString("base64");
  const rxpk = [{ tmst: 5, freq: 904.1, stat: 1, datr: "SF10BW125", rssi: -80, lsnr: 7, data }];
  const answer = await exchange(up, Buffer.concat([header(0), Buffer.from(JSON.stringify({ rxpk }))]));
  return lora.fromWire(Buffer.from(JSON.parse(answer.subarray(4)).txpk.data, "base64"));
}

async function main() {
  await exchange(down, header(2));
  const DevNonce = hex("1234");
  const request = { MType: "Join Request", AppEUI: hex("a000000000000100"), DevEUI: devEui, DevNonce };
  const encrypted = await transmit(lora.fromFields(request, null, null, appKey));
  const accept = lora.fromWire(lora.decryptJoinAccept(encrypted, appKey));
  const { AppSKey, NwkSKey } = lora.generateSessionKeys(appKey, accept.NetID, accept.AppNonce, DevNonce);
  const reading = { MType: "Confirmed Data Up", DevAddr: accept.DevAddr, FCnt: 0, FPort: 2, payload };
  const answer = await transmit(lora.fromFields(reading, AppSKey, NwkSKey));
  const found = {
    accept_signed: lora.verifyMIC(accept, null, appKey),
    answer_signed: lora.verifyMIC(answer, NwkSKey),
    ack: answer.getFCtrlACK(),
    command: lora.decrypt(answer, AppSKey, NwkSKey).toString("hex"),
  };
  console.log(JSON.stringify(found));
  up.close();
  down.close();
}

main();
