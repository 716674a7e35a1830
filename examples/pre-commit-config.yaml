# Copy into .pre-commit-config.yaml.
repos:
  - repo: /path/to/sgxtune # a clone, or the URL that you cloned
    rev: COMMIT # `pre-commit autoupdate --bleeding-edge` fills this in
    hooks:
      - id: sgxtune-check
        args: [sgxtune.toml]
