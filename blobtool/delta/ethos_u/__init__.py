"""Codec 2 on the host: finds, pairs and plans the weights that Vela compiled for an Ethos-U.

Vela compresses each layer's weights into a stream, and stores its biases and scales as a block of
records. commands.py finds both by following the NPU's commands, and pairing.py finds their old
selves. streams.py and records.py plan the two operations that remake them, and encoding.py falls
back to codec 1 where the result would differ. docs/formats/patch-ethos-u.md has the bytes.
"""
