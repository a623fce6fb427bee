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
  guide_weight: 1.0
after: {small: {}, toy: {}}  # These size the PT that this one replaces
