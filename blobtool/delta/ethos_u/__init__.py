"""Codec 2 on the host: finds, pairs and plans the weights that Vela compiled for an Ethos-U."""
