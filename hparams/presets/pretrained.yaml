# PT is a frozen pretrained encoder with a small head. The detector that is saved does not need it.
gl:
  tag_encoder: !new:glmt_lobes.PretrainedEncoder
    source: openai/whisper-base
    layers: [2, 4, 6]
    pool: 5
  pt_front_end: !new:glmt_lobes.EmbeddingFrontEnd
    input_size: 1536         # The encoder's width times the number of layers
    output_size: !ref <pt_size>
    dropout: 0.3
mt:
  guide_weight: 1.0
