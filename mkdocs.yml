site_name: glmheads
site_description: Generalized linear model heads for JAX
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - Home: index.md
  - Notebooks:
      - Quick start: notebooks/quick_start.ipynb
      - The gradient identity: notebooks/gradient_identity.ipynb
      - Outliers and fat tails: notebooks/outliers.ipynb
      - Choosing a family: notebooks/choosing_a_family.ipynb
      - Counts, exposure and zeros: notebooks/counts.ipynb
      - Survival: notebooks/survival.ipynb
      - A wide softmax: notebooks/wide_softmax.ipynb
  - Manual:
      - families.md
      - heads.md
      - predictions.md
      - modifiers.md
      - losses.md
      - links.md
      - fitting.md
      - diagnostics.md
      - scale.md
      - recipes.md
      - custom-family.md
  - Evidence:
      - quality.md
      - performance.md
  - API reference:
      - api/heads.md
      - api/families.md
      - api/losses.md
      - api/links.md
      - api/fitting.md
      - api/diagnostics.md
  - architecture.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - md_in_html
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      include_source: true
      cache: false
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            separate_signature: true
            members_order: source
            merge_init_into_class: true
