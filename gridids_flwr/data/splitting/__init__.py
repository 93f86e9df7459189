"""Which records are held out, and which site holds each of the others."""
