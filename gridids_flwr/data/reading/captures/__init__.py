"""Captures and live interfaces as records. Wireshark's dissectors decode; nothing here does."""
