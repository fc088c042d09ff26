# With the service running:
#   optimist apply examples/experiments.yaml
#   python examples/headline.py
experiments:
  headline:
    arms: [Ten tips, How we did it, Read this]
    holdout: 0.2  # for reports and offline evaluation

  pricing:
    arms:
      - {id: low, value: {price: 9}}
      - {id: middle, value: {price: 29}}
      - {id: high, value: {price: 49}}
    reward: {range: [0, null], combine: sum, window_s: 604800}

  routing:
    arms: [large, small, coder]
    policy: linucb
    reward: {range: [1, 5], missing: ignore}
