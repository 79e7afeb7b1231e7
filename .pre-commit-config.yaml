# The tools of `make lint`, from the same .venv, so that a commit and CI never disagree.
# Run `make lint` once to install them.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(h|cpp|asc)$
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^python/
        pass_filenames: false
