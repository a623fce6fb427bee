gl:
  keep_last_ps: true
  augmenter: {band_gain_db: 6.0, band_shift: 0.04}
  attention_temperature: 4.0
mt:
  teacher_snr_db: 100
  augmenter: {band_gain_db: 6.0, band_shift: 0.04, time_shift: true}
  attention_temperature: 4.0
  lr_schedule: {anneal_epochs: !ref <number_of_epochs>}
  guide_weight: 1.0
  tune_decoding: true
