site_name: statesearch
site_description: Feature selection as a search through a space of subsets.
theme:
  name: readthedocs
  highlightjs: false
nav:
  - A first search: index.md
  - Guide:
      - Recipes: recipes.md
      - Loading a table: tables.md
      - The default, auto: auto.md
      - Choosing a strategy: strategies.md
      - Choosing an evaluator: evaluators.md
      - Constraints, budgets, resume and workers: searching.md
      - Reading the result: results.md
      - Plots and the report: report.md
      - With scikit-learn: scikit-learn.md
      - Coming from mlxtend, scikit-learn, R or Weka: coming-from.md
  - Research:
      - How a search works: ideas.md
      - Writing a plugin: plugins.md
      - Benchmarking methods: benchmark.md
      - The graph and local optima: graph.md
      - Where searches go wrong: lessons.md
      - Strong and weak relevance: relevance.md
  - Reference:
      - Functions and classes: reference.md
      - How tables are read: table-reference.md
      - Groups, time series and duplicate rows: dependent-rows.md
      - Nested cross-validation: held-out.md
      - Estimators: estimators.md
      - Linear learners: learners.md
      - Best-subset regression: best-subset.md
      - The k-NN evaluator: knn.md
      - Filters: filters.md
      - Stored formats: formats.md
  - The project:
      - Speed: speed.md
      - Public data sets: data-sets.md
      - Architecture: architecture.md
      - Changelog: changelog.md
validation:
  omitted_files: warn
  anchors: warn
