site_name: credtime
site_description: Single-cell pseudotime with intervals and p-values that hold
strict: true
use_directory_urls: false

theme: readthedocs
extra_css: [theme.css]

nav:
  - Start here: index.md
  - Tutorials:
      - tutorial.md
      - tutorial-conditions.md
      - tutorial-screen.md
      - tutorial-time-course.md
      - tutorial-atlas.md
      - tutorial-seurat.md
  - Guide:
      - data.md
      - nuisance.md
      - reading.md
      - atlas.md
      - direction.md
      - stability.md
      - genes.md
      - screens.md
      - plots.md
      - report.md
      - scale.md
      - migrating.md
  - Models:
      - models.md
      - trajectory.md
      - ouija.md
      - pseudogp.md
      - mfa.md
      - phenopath.md
  - Reference:
      - cli.md
      - files.md
      - api.md
      - reference.md
      - benchmarks.md
      - architecture.md

validation:
  anchors: warn
  nav:
    omitted_files: warn

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight:
      pygments_lang_class: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            docstring_section_style: list
