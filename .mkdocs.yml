site_name: scalable_kpca
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
nav:
  - Getting started: index.md
  - From a table to an answer: analysis.md
  - Examples: examples.md
  - Kernels: kernels.md
  - Choosing a solver: solvers.md
  - Accuracy: accuracy.md
  - Clusters: clusters.md
  - GPUs: gpu.md
  - The command line: command-line.md
  - Files and the model format: files.md
  - De-noising and novelty: denoising-and-novelty.md
  - Into production: production.md
  - Coming from scikit-learn: scikit-learn.md
  - The mathematics: mathematics.md
  - Performance: performance.md
  - Your own kernel or solver: extending.md
  - Architecture: architecture.md
  - Upgrading: changelog.md
  - API reference: api.md
markdown_extensions: [pymdownx.superfences, pymdownx.highlight]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
