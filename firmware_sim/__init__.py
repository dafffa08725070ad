"""A seeded fleet of LHT65 sensors in fridges and freezers.

It shares no code with the gateway, so that a mistake on one side cannot cancel the same mistake on the other.
"""
