// Node-RED settings for the benchmark: loopback only, no telemetry, no installs.
// run.py sets IN_PORT, OUT_PORT, UI_PORT, DURABLE (0 or 1) and BATCH (readings per message).
const fs = require("fs");
const durable = process.env.DURABLE === "1";
fs.writeFileSync("flows.json", JSON.stringify(require("./flow")({ durable, batch: process.env.BATCH })));

let db;
if (durable) {
    db = new (require("better-sqlite3"))("readings.db");
    db.exec(`PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;
        CREATE TABLE IF NOT EXISTS log(id INTEGER PRIMARY KEY, device TEXT, ts INTEGER, sensor TEXT, value REAL);
        CREATE TABLE IF NOT EXISTS cursor AS SELECT 0 AS id`);
}

module.exports = {
    uiHost: "127.0.0.1",
    uiPort: process.env.UI_PORT,
    userDir: process.cwd(),
    flowFile: "flows.json",
    credentialSecret: false,
    telemetry: { enabled: false, updateNotification: false },
    diagnostics: { enabled: false, ui: false },
    externalModules: { autoInstall: false, palette: { allowInstall: false }, modules: { allowInstall: false } },
    editorTheme: { palette: { catalogues: [] }, projects: { enabled: false } },
    logging: { console: { level: "info" } },
    mqttReconnectTime: 1000,
    functionGlobalContext: {
        db, setImmediate,
        devices: new Map(Object.entries(JSON.parse(fs.readFileSync("devices.json")))),
    },
};
