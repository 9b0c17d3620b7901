"""INTERIM."""

from scratchlm.models.windowed import DEFAULT_CONTEXT as DEFAULT_CONTEXT, stride as stride
