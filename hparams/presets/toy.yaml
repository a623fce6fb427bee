# Tiny networks and short runs, for the demo's four-second toy clips. Too small for real sounds.
common:
  window_seconds: 4
  n_fft: 1024
  n_mels: 32
  hop_length: 640
  min_steps_per_epoch: 50
  max_steps_per_epoch: 50
gl:
  number_of_epochs: 8
  batch_size: 16
  lr: 0.005
  ps_size: 24
  ps_front_end: {band_pooling: [4, 4, 2]}
  pt_size: 32
  pt_front_end: {filters: [8, 16, 32], time_pooling: [2, 3, 3], band_pooling: [4, 4, 2]}
mt:
  number_of_epochs: 6
  batch_mix: {weak: 4, strong: 4, unlabelled: 8}
  ramp_up_epochs: 1
  lr: 0.005
  teacher_decay: 0.97
  ps_size: 24
  ps_front_end: {band_pooling: [4, 4, 2]}
  rnn_size: 16
  attention_softmax: time
baseline:
  number_of_epochs: 14
  batch_mix: {weak: 4, strong: 4, unlabelled: 8}
  ramp_up_epochs: 1
  lr: 0.005
  teacher_decay: 0.97
  cnn_size: 24
  cnn: {filters: [8, 16, !ref <cnn_size>], time_pooling: [2, 1, 1], band_pooling: [4, 4, 2], dropout: 0.1}
  rnn_size: 16
