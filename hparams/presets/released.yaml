# What the authors' released code does where it differs from the paper's text, and the baseline's official split.
gl:
  bn_momentum: 0.99
mt:
  bn_momentum: 0.99
  rnn: gru
  brain: !name:glmt_lobes.FrozenMeanTeacher
  attention_softmax: time
  decoding:
    clip_thresholds: {Alarm_bell_ringing: 0.45, Frying: 0.45, Running_water: 0.45, Vacuum_cleaner: 0.35}
baseline:
  held_out_strong_share: 0.2
