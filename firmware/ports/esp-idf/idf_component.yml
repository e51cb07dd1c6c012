description: Signed delta updates of a machine-learning model, safe across power cuts
dependencies:
  idf: ">=5.1"
