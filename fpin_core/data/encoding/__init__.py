"""Texts and pictures as vectors, from a frozen pretrained model."""
