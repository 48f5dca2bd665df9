"""From YAML files and overrides to validated, typed values. Hydra goes no further than this package."""
