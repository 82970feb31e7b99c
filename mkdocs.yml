site_name: statesearch
site_description: Feature selection as a search through a space of subsets.
theme:
  name: readthedocs
  highlightjs: false
nav:
  - A first search: index.md
  - The ideas: ideas.md
  - Using it:
      - Tables: tables.md
      - How tables are read: table-reference.md
      - Choosing a strategy: strategies.md
      - Choosing an evaluator: evaluators.md
      - Best-subset regression: best-subset.md
      - Constraints, budgets, resume and workers: searching.md
      - Reading the result: results.md
      - Plots and the report: report.md
      - With scikit-learn: scikit-learn.md
      - Coming from mlxtend, scikit-learn or Weka: coming-from.md
  - Research:
      - Writing a plugin: plugins.md
      - Benchmarking methods: benchmark.md
      - The graph and local optima: graph.md
      - The paper's lessons: lessons.md
      - Relevance: relevance.md
  - Look-up:
      - Reference: reference.md
      - The held-out score: held-out.md
      - Rows that depend on each other: dependent-rows.md
      - The k-NN evaluator: knn.md
      - Linear learners: learners.md
      - Speed: speed.md
      - Stored formats: formats.md
      - Architecture: architecture.md
      - Changelog: changelog.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            members_order: source
