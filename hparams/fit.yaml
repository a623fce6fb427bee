# What `glmt fit` starts from. It replaces the values marked "chosen" by ones that suit the corpus.
# docs/settings.md explains the settings, and docs/fit.md the choices.
stage: fit
based_on: fit
brain: !name:glmt_lobes.EventBrain

seed: 1
__set_seed: !apply:torch.manual_seed [!ref <seed>]
system: fit
outside_data: null

data_folder: null
subsets: {}
channel: null                # Counted from 1; null: the mean of all
label_column: null           # These four answer doubts about label files
file_column: null
skip_unnamed_events: false
missing_labels: null         # no_events, unlabelled or skip
max_unlabelled_clips: 20000  # Training would hardly get to more, and they would fill the cache
validation_share: 0.15
stable_split: true           # Each recording's side follows from its own sound, whatever joins the corpus
split_from: null             # A model whose split to keep; null: the one that this run starts from
n_classes: 10
output_folder: null
cache_folder: null

step_1: null
start_from: null
rounds: 1                    # Chosen. Each but the first learns from the pseudo-labels of the one before
pseudo_labels_from: null     # A model whose events label the weak and unlabelled clips
pretrained_front_end: null
trust_code: false

device: auto
precision: auto
distributed_backend: auto
num_workers: null
ckpt_interval_minutes: 15
noprogressbar: false
tensorboard: false
tune_decoding: true
max_false_alarms: null
collar: 0.2

sample_rate: 16000           # Chosen
f_min: 0                     # Chosen
f_max: 7200                  # Chosen
hop_length: 320              # Chosen
n_fft: 1024                  # Chosen
n_mels: 64                   # Chosen
compute_features: !new:glmt_lobes.LogMel
  sample_rate: !ref <sample_rate>
  n_fft: !ref <n_fft>
  hop_length: !ref <hop_length>
  n_mels: !ref <n_mels>
  f_min: !ref <f_min>
  f_max: !ref <f_max>

crop_seconds: 3.2            # Chosen
first_crop_seconds: !ref <crop_seconds>  # Chosen, for a round that has no pseudo-labels yet
window_seconds: 10           # Chosen
batch_mix: {weak: 8, strong: 8, unlabelled: 0}  # Chosen
overlay_share: 0.5
event_share: 0.7             # Chosen
least_gap: 0.06              # Chosen
batch_plan: !new:glmt_lobes.RandomCrops
  batch_mix: !ref <batch_mix>
  in_pairs: !ref <overlay_share>
  crop_seconds: !ref <crop_seconds>
  event_share: !ref <event_share>
  distractor_share: 0.7
  stretch: 0.15
  least_gap: !ref <least_gap>
mixup: !new:glmt_lobes.Mixup
  share: !ref <overlay_share>
band_shift: 0.04             # Chosen
time_shift: false            # Chosen
band_mask: 0.0               # Chosen
time_mask: 0.0               # Chosen
augmenter: !new:glmt_lobes.Augmenter
  gain_db: 30.0
  band_gain_db: 6.0
  band_shift: !ref <band_shift>
  time_shift: !ref <time_shift>
  band_mask: !ref <band_mask>
  time_mask: !ref <time_mask>

number_of_epochs: 10
steps_per_epoch: 100         # Chosen
min_steps_per_epoch: !ref <steps_per_epoch>
max_steps_per_epoch: !ref <steps_per_epoch>
keep_last_epoch: true        # The rate ends at zero, and a small validation set would choose by luck
max_grad_norm: null
lr: 0.005
lr_schedule: !new:glmt_lobes.Schedule
  ramp_up_epochs: !ref <number_of_epochs> / 50
  anneal_epochs: !ref <number_of_epochs>
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
  limit: !ref <number_of_epochs>
opt_class: !name:glmt_lobes.Muon
  lr: !ref <lr>
  weight_decay: 0.3
  n_classes: !ref <n_classes>
  bf16: true

frame_weight: 4.0
clip_weight: 0.4             # Chosen
consistency_weight: 0.0      # Chosen
self_training_weight: 0.0    # Chosen
consistency_schedule: !new:glmt_lobes.Schedule
  ramp_up_epochs: !ref <number_of_epochs> / 3
teacher_decay: 0.99
teacher_snr_db: 100

normalizer: !new:glmt_lobes.DomainNormalizer
  n_mels: !ref <n_mels>
  separate: true
filters: [24, 32, 48, 96, 128]  # Chosen
ps_size: 128                 # Chosen
ps_front_end: !new:glmt_lobes.PSFrontEnd
  n_mels: !ref <n_mels>
  filters: !ref <filters>
  kernel_sizes: [5, 3, 3, 3, 3]
  band_pooling: [!ref <n_mels> // 16, 2, 2, 2, 2]
  dilations: [2, 4, 8]
rnn_size: 64                 # Chosen
rnn_layers: 1                # Chosen
instance_pooling: null       # Chosen
student: !new:glmt_lobes.EventNetwork
  front_end: !ref <ps_front_end>
  frame_scorer: !new:glmt_lobes.FrameScorer
    input_size: !ref <ps_size>
    n_classes: !ref <n_classes>
    hidden_size: !ref <rnn_size>
    layers: !ref <rnn_layers>
    dropout: 0.1
    output_dropout: 0.3
    skip: true
    starting_score: 0.02
  instance_pooling: !ref <instance_pooling>

tag_encoder: null            # The preset `pretrained` sets these
encoder_size: null
imitator: null
pt: null
pt_loss: null
pt_noise: 0.0

modules:
  normalizer: !ref <normalizer>
  student: !ref <student>
  pt: !ref <pt>

losses:
  clip: !new:glmt_lobes.ClipLoss
    scores: student.clip
    weight: !ref <clip_weight>
  frame: !new:glmt_lobes.FrameLoss
    weight: !ref <frame_weight>
  frame_consistency: !new:glmt_lobes.ConsistencyLoss
    scores: frames
    weight: !ref <consistency_weight>
    schedule: !ref <consistency_schedule>
  clip_consistency: !new:glmt_lobes.ConsistencyLoss
    scores: clip
    weight: !ref <consistency_weight>
    schedule: !ref <consistency_schedule>
  self_training: !new:glmt_lobes.SelfTrainingLoss
    weight: !ref <self_training_weight>
    schedule: !ref <consistency_schedule>
  pt_clip: !ref <pt_loss>
  distillation: !ref <imitator>

detectors:
  Fitted: {network: student}

gate: none                   # Chosen
decoding:
  edge: 0.4                  # Events are peaks, each with one confidence
  gate: !ref <gate>
  threshold: 0.55
  window: adaptive
