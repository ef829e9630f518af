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
  - Coming from scikit-learn: scikit-learn.md
  - Kernels: kernels.md
  - Distances: distances.md
  - Unrolling curved data: diffusion.md
  - Choosing gamma: tuning.md
  - Choosing a solver: solvers.md
  - Accuracy: accuracy.md
  - Comparing solvers: comparing.md
  - De-noising and novelty: denoising-and-novelty.md
  - The command line: command-line.md
  - Files: files.md
  - Clusters: clusters.md
  - GPUs: gpu.md
  - Into production: production.md
  - Performance: performance.md
  - Your own kernel or solver: extending.md
  - Reference:
      - API: api.md
      - File formats: formats.md
      - The model file: model-file.md
      - The mathematics: mathematics.md
      - Architecture: architecture.md
      - Upgrading: changelog.md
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
