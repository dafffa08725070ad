"""Talking with sensors: the network server, the downlink queue and back-fill.

`downlinks` and `backfill` know no transport. Whatever can reach a box asks, in the commit of its uplink:

    if downlink := downlinks.next_for(store, deviceid, now):
        downlinks.mark_sent(store, deviceid, downlink, now)

and transmits once that has committed. The other modules import `cryptography`, so they are loaded on demand.
"""
