# More accurate, with no outside data: docs/results.md has the figures. The baseline is left alone.
# Sizes and epochs scale those that came before, so this follows `small` or the paper's settings alike.
gl:
  number_of_epochs: !ref <number_of_epochs> // 3 + 1
  min_labelled_share: 0.75
  lr: 0.005
  lr_schedule: {decay: 1.0, anneal_epochs: !ref <number_of_epochs>}
  opt_class: !name:glmt_lobes.Muon {lr: !ref <lr>, n_classes: !ref <n_classes>}
  augmenter: {band_gain_db: 6.0, band_shift: 0.04}
  pt_noise: 0.0
  attention_temperature: 4.0
  keep_last_ps: true  # With sharp attention, PS's best epoch as a detector comes early, before it tags well
  ps_size: !ref <ps_size> * 8 // 3
  ps_front_end:
    filters:
      - !ref <ps_size> // 4
      - !ref <ps_size> * 3 // 8
      - !ref <ps_size> // 2
      - !ref <ps_size> * 3 // 4
      - !ref <ps_size>
    kernel_sizes: [5, 3, 3, 3, 3]
    band_pooling: [!ref <n_mels> // 16, 2, 2, 2, 2]
mt:
  number_of_epochs: !ref <number_of_epochs> * 3 // 2
  lr: 0.005
  lr_schedule: {anneal_epochs: !ref <number_of_epochs>}
  opt_class: !name:glmt_lobes.Muon {lr: !ref <lr>, n_classes: !ref <n_classes>}
  augmenter: {band_gain_db: 6.0, band_shift: 0.04, time_shift: true}
  overlay_share: 0.5
  consistency_schedule: {ramp_up_epochs: !ref <number_of_epochs> / 3}
  teacher_snr_db: 100  # At 30, the noise skews the statistics that GL-MT-ema detects with
  frame_weight: 4.0
  self_training_weight: 2.0
  guide_weight: 1.0
  attention_temperature: 4.0
  ps_size: !ref <ps_size> * 8 // 3
  ps_front_end:
    filters:
      - !ref <ps_size> // 4
      - !ref <ps_size> * 3 // 8
      - !ref <ps_size> // 2
      - !ref <ps_size> * 3 // 4
      - !ref <ps_size>
    kernel_sizes: [5, 3, 3, 3, 3]
    band_pooling: [!ref <n_mels> // 16, 2, 2, 2, 2]
  rnn_dropout: 0.1
  attention_softmax: time
  tune_decoding: true
