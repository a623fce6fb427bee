model: !new:glmt_lobes.Detector
  features: !new:glmt_lobes.LogMel
    sample_rate: 4000
    n_fft: 256
    hop_length: 400
    n_mels: 16
  normalizer: !new:glmt_lobes.DomainNormalizer
    n_mels: 16
    separate: true
  network: !new:glmt_lobes.EventNetwork
    front_end: !new:glmt_lobes.PSFrontEnd
      n_mels: 16
      filters: [4, 4]
      kernel_sizes: [3, 3]
      band_pooling: [4, 4]
      momentum: 0.1
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
      input_size: 4
      n_classes: 4
      temperature: 4.0
    event_scorers: !new:glmt_lobes.EventScorers
      input_size: 4
      n_classes: 4
