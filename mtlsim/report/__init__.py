"""Figures, LaTeX tables and the HTML page. They read a study's tables and never fit."""
