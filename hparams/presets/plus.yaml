# More accurate, with no outside data. The baseline is left alone. docs/presets.md explains each part.
gl:
  number_of_epochs: 34
  min_labelled_share: 0.75
  lr: 0.005
  lr_schedule: {decay: 1.0, anneal_epochs: !ref <number_of_epochs>}
  opt_class: !name:glmt_lobes.Muon {lr: !ref <lr>, n_classes: !ref <n_classes>}
  augmenter: {band_gain_db: 6.0, band_shift: 0.04}
  pt_noise: 0.0
  attention_temperature: 4.0
  keep_last_ps: true
  ps_size: 426
  ps_front_end:
    filters: [106, 159, 213, 319, !ref <ps_size>]
    kernel_sizes: [5, 3, 3, 3, 3]
    band_pooling: [!ref <n_mels> // 16, 2, 2, 2, 2]
mt:
  number_of_epochs: 150
  lr: 0.005
  lr_schedule: {anneal_epochs: !ref <number_of_epochs>}
  opt_class: !name:glmt_lobes.Muon {lr: !ref <lr>, n_classes: !ref <n_classes>}
  augmenter: {band_gain_db: 6.0, band_shift: 0.04, time_shift: true}
  overlay_share: 0.5
  consistency_schedule: {ramp_up_epochs: !ref <number_of_epochs> / 3}
  teacher_snr_db: 100
  frame_weight: 4.0
  self_training_weight: 2.0
  guide_weight: auto
  attention_temperature: 4.0
  ps_size: 426
  ps_front_end:
    filters: [106, 159, 213, 319, !ref <ps_size>]
    kernel_sizes: [5, 3, 3, 3, 3]
    band_pooling: [!ref <n_mels> // 16, 2, 2, 2, 2]
  rnn_dropout: 0.1
  attention_softmax: time
  tune_decoding: true
after:
  small:
    gl: {number_of_epochs: 9, ps_size: 128, ps_front_end: {filters: [32, 48, 64, 96, !ref <ps_size>]}}
    mt: {number_of_epochs: 18, ps_size: 128, ps_front_end: {filters: [32, 48, 64, 96, !ref <ps_size>]}}
  toy:
    gl: {number_of_epochs: 3, ps_size: 64, ps_front_end: {filters: [16, 24, 32, 48, !ref <ps_size>]}}
    mt: {number_of_epochs: 9, ps_size: 64, ps_front_end: {filters: [16, 24, 32, 48, !ref <ps_size>]}}
