# Step 2: Mean Teacher on step 1's front end, at the paper's sizes. docs/training.md explains the settings.
stage: mt

# ---- Common to gl.yaml, mt.yaml and baseline.yaml ----
seed: 1
__set_seed: !apply:torch.manual_seed [!ref <seed>]
system: "toy,released,tiny"  # The name in tables; presets replace it
outside_data:                # Text for the results; a pretrained encoder is named there anyway

data_folder: "corpus"
subsets: {}                  # Paths, in place of the folder layout
window_seconds: 4            # Longer recordings are cut to this
validation_share: 0.15       # Split off if the corpus has no validation set
n_classes: 4                 # Set from the corpus
output_folder: "stopped"     # null: results/<seed>/<stage>
cache_folder:                # null: the user's cache folder

pretrained_front_end:        # A model to take the front end from; its classes may differ
trust_code: false            # Let such a model build classes from outside glmt

device: auto
precision: fp32              # bf16 where the hardware has it, else fp32
distributed_backend: auto
num_workers:                 # null: none on the CPU, 4 on a GPU
ckpt_interval_minutes: 15    # Besides the end of each epoch
noprogressbar: true
tensorboard: false
tune_decoding: false         # Run `glmt tune` at the end

min_steps_per_epoch: 50      # Short subsets are reused up to this
max_steps_per_epoch: 3
max_grad_norm:               # Clips each network on its own

sample_rate: 4000
n_fft: 256
hop_length: 400
n_mels: 16
compute_features: !new:glmt_lobes.LogMel
  sample_rate: !ref <sample_rate>
  n_fft: !ref <n_fft>
  hop_length: !ref <hop_length>
  n_mels: !ref <n_mels>

augmenter: !new:glmt_lobes.Augmenter
  time_shift: false
  band_gain_db: 0.0
  band_shift: 0.0
# ---- End of the common block ----

pretrained_ps: "finished/gl" # true: step 1's default folder; or a folder

number_of_epochs: 2
batch_mix:
  weak: 4
  strong: 4
  unlabelled: 8
ramp_up_epochs: 1
lr: 0.005
lr_schedule: !new:glmt_lobes.Schedule
  ramp_up_epochs: !ref <ramp_up_epochs>
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
  limit: !ref <number_of_epochs>
opt_class: !name:torch.optim.Adam
  lr: !ref <lr>
  fused: true

consistency_weight: 2.0
consistency_schedule: !new:glmt_lobes.Schedule
  ramp_up_epochs: !ref <ramp_up_epochs>
teacher_decay: 0.97
teacher_snr_db: 30           # Noise on the teacher's linear mel values
clip_loss_on_strong: true
frame_weight: 1.0            # Of the frame loss on strong clips
self_training_weight: 0.0    # Of the teacher's frame pseudo-labels on the other clips
overlay_share: 0.0           # Of the clips, which the student hears with another added
guide_weight: 1              # Of PT's clip scores as targets on unlabelled clips

freeze_front_end: true       # The teacher then shares the student's front end...
teacher_feature_noise: 0.1666667  # ...and gets its output with this Gaussian noise

normalizer: !new:glmt_lobes.DomainNormalizer
  n_mels: !ref <n_mels>
  separate: true             # Real and synthetic clips each have their own statistics

attention_temperature:       # eATP's; null: the feature size
bn_momentum: 0.99
ps_size: 4
ps_front_end: !new:glmt_lobes.PSFrontEnd
  n_mels: !ref <n_mels>
  filters: [4, 4]
  kernel_sizes: [3, 3]
  band_pooling: [4, 4]
  momentum: !ref <bn_momentum>
rnn: gru
rnn_size: 3
rnn_dropout: 0.5
attention_softmax: time      # iATP's; or time
student: !new:glmt_lobes.EventNetwork
  front_end: !ref <ps_front_end>
  embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>
    temperature: !ref <attention_temperature>
  event_scorers: !new:glmt_lobes.EventScorers
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>
  frame_scorer: !new:glmt_lobes.FrameScorer
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>
    rnn: !ref <rnn>
    hidden_size: !ref <rnn_size>
    layers: 2
    dropout: !ref <rnn_dropout>
  instance_pooling: !new:glmt_lobes.InstanceAttentionPooling
    input_size: !ref <rnn_size> * 2
    n_classes: !ref <n_classes>
    softmax_over: !ref <attention_softmax>

tag_encoder: !new:glmt_lobes.LogMel {sample_rate: 4000, n_fft: 256, hop_length: 800, n_mels: 5} # As in step 1, whose cached embeddings the imitator reads
encoder_size:
imitator: !new:glmt_lobes.Imitator {input_size: 4, encoder_size: 5, weight: 0.5}

modules:                     # The stage adds the teacher, a copy of the student
  normalizer: !ref <normalizer>
  student: !ref <student>

detectors:
  GL-MT-ps: {network: student, without_frame_scorer: true}
  GL-MT-ms: {network: student}
  GL-MT-ema: {network: teacher}

decoding:
  gate: hard                 # Multiply by the clip decision (hard) or by the clip score (soft)
  threshold: 0.5
  clip_threshold: 0.5
  window: adaptive           # Table 1 for DESED, else Equation 2; or fixed, or seconds
  median_passes: 2
  clip_thresholds: {Alarm_bell_ringing: 0.45, Frying: 0.45, Running_water: 0.45, Vacuum_cleaner: 0.35}
