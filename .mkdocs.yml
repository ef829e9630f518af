site_name: scalable_kpca
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
nav:
  - Getting started: index.md
  - Tasks:
      - Draw a picture: pictures.md
      - Unroll curved data: diffusion.md
      - Make features for a model: features.md
      - Place samples by their distances: distances.md
      - Monitor a process: monitoring.md
      - Compare approximations: comparing.md
      - Run a large job: clusters.md
      - Serve and update a model: production.md
  - Using it:
      - Coming from scikit-learn: scikit-learn.md
      - The command line: command-line.md
      - Files: files.md
      - Kernels: kernels.md
      - Choosing gamma: tuning.md
      - De-noising: denoising.md
      - GPUs: gpu.md
      - Your own kernel or solver: extending.md
      - Upgrading: changelog.md
  - Reference:
      - Solvers: solvers.md
      - Accuracy: accuracy.md
      - Performance: performance.md
      - API: api.md
      - File formats: formats.md
      - The model file: model-file.md
      - The mathematics: mathematics.md
      - Architecture: architecture.md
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
