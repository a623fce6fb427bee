# Step 1: Guided Learning, at the paper's sizes. docs/settings.md explains the settings.
stage: gl
based_on: gl                 # A copy of this file takes what it lacks from here
brain: !name:glmt_lobes.GuidedLearning

# ---- Common to gl.yaml, mt.yaml and baseline.yaml ----
seed: 1
__set_seed: !apply:torch.manual_seed [!ref <seed>]
system: paper                # The name in tables; presets replace it
outside_data: null           # Text for the results; a pretrained encoder is named there anyway

data_folder: null
subsets: {}                  # Paths, in place of the folder layout
channel: null                # Counted from 1; null: the mean of all
label_column: null           # These four answer doubts about label files
file_column: null
skip_unnamed_events: false
missing_labels: null         # no_events, unlabelled or skip
window_seconds: 10           # Longer recordings are cut to this
validation_share: 0.15       # Split off if the corpus has no validation set
stable_split: false          # Each recording's side follows from its own sound, whatever joins the corpus
split_from: null             # A model whose split to keep; null: the one that this run starts from
n_classes: 10                # Set from the corpus
output_folder: null          # null: results/<seed>/<stage>
cache_folder: null           # null: the user's cache folder

pretrained_front_end: null   # A model to take the front end from; its classes may differ
trust_code: false            # Let such a model build classes from outside glmt

device: auto
precision: auto              # bf16 where the hardware has it, else fp32
distributed_backend: auto
num_workers: null            # null: none on the CPU, 4 on a GPU
ckpt_interval_minutes: 15    # Besides the end of each epoch
noprogressbar: false
tensorboard: false
tune_decoding: false         # Run `glmt tune` at the end
max_false_alarms: null       # An hour, on validation: tuning raises the thresholds to this
collar: 0.2                  # Event F1's, in seconds

min_steps_per_epoch: 100     # Short subsets are reused up to this
max_steps_per_epoch: null
max_grad_norm: null          # Clips each network on its own

sample_rate: 16000
n_fft: 2048
hop_length: 255
n_mels: 128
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

step_1: null                 # No stage comes before this one

number_of_epochs: 100
batch_size: 32
min_labelled_share: 0.2      # Of each batch, if the corpus has less
batch_plan: !new:glmt_lobes.UniformBatches
  batch_size: !ref <batch_size>
  min_labelled_share: !ref <min_labelled_share>
lr: 0.0018
lr_schedule: !new:glmt_lobes.Schedule
  decay: 0.8
  decay_epochs: 10
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
  limit: !ref <number_of_epochs>
opt_class: !name:torch.optim.Adam
  lr: !ref <lr>
  fused: true

pt_noise: 0.15               # Gaussian, on PT's input, in natural-log units
keep_last_ps: false          # Keep PS's last epoch, not its best as a detector
ps_teaches_pt: false         # Lin et al.'s return path, which the paper leaves out

normalizer: !new:glmt_lobes.DomainNormalizer
  n_mels: !ref <n_mels>
  separate: true             # Real and synthetic clips each have their own statistics

attention_temperature: null  # eATP's; null: the feature size
bn_momentum: 0.1
ps_size: 160
ps_front_end: !new:glmt_lobes.PSFrontEnd
  n_mels: !ref <n_mels>
  filters: [!ref <ps_size>, !ref <ps_size>, !ref <ps_size>]
  kernel_sizes: [5, 5, 3]
  band_pooling: [8, 4, 4]
  momentum: !ref <bn_momentum>
ps: !new:glmt_lobes.EventNetwork
  front_end: !ref <ps_front_end>
  embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>
    temperature: !ref <attention_temperature>
  event_scorers: !new:glmt_lobes.EventScorers
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>

tag_encoder: null            # A frozen encoder whose embeddings PT reads in place of the log-mel
encoder_size: null           # Its width times the number of its layers that are read
imitator: null               # A loss by which PS's front end learns those embeddings
pt_size: 256
pt_front_end: !new:glmt_lobes.PTFrontEnd
  n_mels: !ref <n_mels>
  filters: [16, 32, 64, 128]
  time_pooling: [5, 5, 2, 2]
  band_pooling: [4, 4, 4, 2]
  projection: !ref <pt_size>
  dropout: 0.3
  momentum: !ref <bn_momentum>
pt: !new:glmt_lobes.EventNetwork
  front_end: !ref <pt_front_end>
  embedding_pooling: !new:glmt_lobes.EmbeddingAttentionPooling
    input_size: !ref <pt_size>
    n_classes: !ref <n_classes>
    temperature: !ref <attention_temperature>
  event_scorers: !new:glmt_lobes.EventScorers
    input_size: !ref <pt_size>
    n_classes: !ref <n_classes>

modules:
  normalizer: !ref <normalizer>
  pt: !ref <pt>
  ps: !ref <ps>

losses:                      # The student is PS, and the teacher PT. Null, or a weight of 0, leaves one out
  pt_clip: !new:glmt_lobes.ClipLoss {scores: teacher.clip, whole_batch: true}
  ps_clip: !new:glmt_lobes.ClipLoss {scores: student.clip, whole_batch: true}
  pt_teaches_ps: !new:glmt_lobes.PseudoTagLoss {scores: student.clip, targets: teacher.clip}
  ps_teaches_pt: !new:glmt_lobes.PseudoTagLoss
    scores: teacher.clip
    targets: student.clip
    weight: !ref <ps_teaches_pt>
    schedule: !name:glmt_lobes.return_path_schedule
  distillation: !ref <imitator>

detectors:
  GL-ps: {network: ps}

decoding:
  gate: hard                 # Multiply by the clip decision (hard) or by the clip score (soft)
  threshold: 0.5
  clip_threshold: 0.5
  window: adaptive           # Table 1 for DESED, else Equation 2; or fixed, or seconds
  median_passes: 2
