"""Tocsin's web pages."""
