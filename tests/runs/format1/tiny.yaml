# Applied after toy, to keep the stored runs small.
common:
  sample_rate: 4000
  n_fft: 256
  hop_length: 400
  n_mels: 16
  number_of_epochs: 2
  max_steps_per_epoch: 3
  precision: fp32
  noprogressbar: true
gl:
  ps_size: 4
  ps_front_end: {filters: [4, 4], kernel_sizes: [3, 3], band_pooling: [4, 4]}
  pt_size: 4
  pt_front_end: {filters: [4], time_pooling: [4], band_pooling: [16]}
mt:
  ps_size: 4
  ps_front_end: {filters: [4, 4], kernel_sizes: [3, 3], band_pooling: [4, 4]}
  rnn_size: 3
