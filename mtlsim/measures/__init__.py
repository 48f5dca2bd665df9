"""The built-in measures, one in each file. A study finds every `Measure` that a module here holds."""
