- id: validate
  name: Validate outlier_pipeline specs
  description: Checks specs without reading any data. Needs Python 3.14 or later.
  entry: run-pipeline validate --quiet
  language: python
  types: [yaml]
  files: ^configs/
