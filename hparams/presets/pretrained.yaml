# A frozen pretrained encoder teaches: PT is a small head on it, and the student's front end learns its embeddings.
# The detector that is saved does not need it.
gl:
  tag_encoder: !new:glmt_lobes.PretrainedEncoder
    source: openai/whisper-base
    layers: [2, 4, 6]
    pool: 5
  encoder_size: 1536
  pt_front_end: !new:glmt_lobes.EmbeddingFrontEnd
    input_size: !ref <encoder_size>
    output_size: !ref <pt_size>
    dropout: 0.3
  imitator: !new:glmt_lobes.DistillationLoss
    input_size: !ref <ps_size>
    encoder_size: !ref <encoder_size>
    weight: 2.0
mt:
  tag_encoder: !new:glmt_lobes.PretrainedEncoder
    source: openai/whisper-base
    layers: [2, 4, 6]
    pool: 5
  encoder_size: 1536
  imitator: !new:glmt_lobes.DistillationLoss
    input_size: !ref <ps_size>
    encoder_size: !ref <encoder_size>
    weight: 5.0
  guide_weight: auto
fit:
  brain: !name:glmt_lobes.GuidedFit
  tag_encoder: !new:glmt_lobes.PretrainedEncoder
    source: openai/whisper-base
    layers: [2, 4, 6]
    pool: 5
  encoder_size: 1536
  pt: !new:glmt_lobes.EventNetwork
    front_end: !new:glmt_lobes.EmbeddingFrontEnd {input_size: !ref <encoder_size>, output_size: 128}
    embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
      input_size: 128
      n_classes: !ref <n_classes>
      temperature: 4.0
    event_scorers: !new:glmt_lobes.EventScorers {input_size: 128, n_classes: !ref <n_classes>}
  pt_loss: !new:glmt_lobes.ClipLoss {scores: teacher.clip}
  imitator: !new:glmt_lobes.DistillationLoss
    input_size: !ref <ps_size>
    encoder_size: !ref <encoder_size>
    weight: 5.0
after: {small: {}, toy: {}}  # These size the PT that this one replaces
