# The paper's method, sized for a CPU. The baseline gets as many steps as both stages together.
# docs/presets.md gives the reasons.
common:
  n_mels: 64
  hop_length: 1020
  compute_features: {f_max: 7200}  # Resamplers trim the bands above, so the events would depend on a file's rate
  min_steps_per_epoch: 150
  max_steps_per_epoch: 150
gl:
  number_of_epochs: 24
  batch_size: 16
  min_labelled_share: 0.5
  lr_schedule: {decay_epochs: 4}
  pt_noise: 0.0
  ps_size: 48
  ps_front_end: {band_pooling: [4, 4, 4]}
  pt_size: 128
  pt_front_end: {time_pooling: [2, 3, 2, 2], band_pooling: [4, 4, 2, 2]}
mt:
  number_of_epochs: 12
  batch_mix: {weak: 4, strong: 4, unlabelled: 8}
  ramp_up_epochs: 2
  lr: 0.002
  teacher_decay: 0.99
  teacher_snr_db: 100
  ps_size: 48
  ps_front_end: {band_pooling: [4, 4, 4]}
  rnn_size: 64
  attention_softmax: time
baseline:
  number_of_epochs: 36
  batch_mix: {weak: 4, strong: 4, unlabelled: 8}
  ramp_up_epochs: 2
  lr: 0.002
  teacher_decay: 0.99
  cnn_size: 64
  cnn:
    filters: [8, 16, 32, !ref <cnn_size>, !ref <cnn_size>, !ref <cnn_size>]
    time_pooling: [1, 1, 1, 1, 1, 1]
    band_pooling: [2, 2, 2, 2, 2, 2]
  rnn_size: 64
