gl:
  augmenter: {band_gain_db: 6.0, band_shift: 0.03}
mt:
  augmenter: {band_gain_db: 6.0, band_shift: 0.03}
