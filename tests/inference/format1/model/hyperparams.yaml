model: !new:glmt_lobes.Detector
  features: !new:glmt_lobes.LogMel
    sample_rate: 16000
    n_fft: 1024
    hop_length: 640
    n_mels: 32
  normalizer: !new:glmt_lobes.DomainNormalizer
    n_mels: 32
    separate: true
  network: !new:glmt_lobes.EventNetwork
    front_end: !new:glmt_lobes.PSFrontEnd
      n_mels: 32
      filters: [16, 16, 16]
      kernel_sizes: [5, 5, 3]
      band_pooling: [4, 4, 2]
      momentum: 0.1
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
      input_size: 16
      n_classes: 4
    event_scorers: !new:glmt_lobes.EventScorers
      input_size: 16
      n_classes: 4
    frame_scorer: !new:glmt_lobes.FrameScorer
      input_size: 16
      n_classes: 4
      rnn: lstm
      hidden_size: 12
      layers: 2
      dropout: 0.5
    instance_pooling: !new:glmt_lobes.InstanceAttentionPooling
      input_size: 24
      n_classes: 4
      softmax_over: time
