# Guided Learning as a first run of `glmt fit`, for parts.py: the paper's PT teaches fit's network.
# Unlike the paper's PS, that network learns from events too, so none of its steps is lost to it.
fit:
  brain: !name:glmt_lobes.GuidedFit
  pt: !new:glmt_lobes.EventNetwork
    front_end: !new:glmt_lobes.PTFrontEnd
      n_mels: !ref <n_mels>
      time_pooling: [4, 2, 2, 2]
      band_pooling: [4, 4, 2, !ref <n_mels> // 32]
      projection: 128
      dropout: 0.1
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
      input_size: 128
      n_classes: !ref <n_classes>
      temperature: 4.0
    event_scorers: !new:glmt_lobes.EventScorers {input_size: 128, n_classes: !ref <n_classes>}
  pt_loss: !new:glmt_lobes.ClipLoss {scores: teacher.clip}
  losses:
    pt_teaches_ps: !new:glmt_lobes.PseudoTagLoss {scores: student.clip, targets: teacher.clip}
  batch_mix: {weak: 6, strong: 6, unlabelled: 4}
  tune_decoding: false
