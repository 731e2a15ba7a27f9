"""Backbones, decoders, heads and pretrained weights."""
