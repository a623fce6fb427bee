# More accurate, with no outside data: docs/results.md has the figures. The baseline is left alone.
gl:
  augmenter: {band_gain_db: 6.0, band_shift: 0.04}
  attention_temperature: 4.0
  keep_last_ps: true  # With sharp attention, PS's best epoch as a detector comes early, before it tags well
mt:
  augmenter: {band_gain_db: 6.0, band_shift: 0.04, time_shift: true}
  attention_temperature: 4.0
  lr_schedule: {anneal_epochs: !ref <number_of_epochs>}
  teacher_snr_db: 100  # At 30, the noise skews the statistics that GL-MT-ema detects with
  guide_weight: 1.0
  tune_decoding: true
