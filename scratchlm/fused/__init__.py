"""The fast twins of layers, optimisers and decoding. A test holds each equal to its original."""
