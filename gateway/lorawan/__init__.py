"""LoRaWAN 1.0.x Class A, and the wires that radios hang on. Values in, values out: no I/O and no clock."""
