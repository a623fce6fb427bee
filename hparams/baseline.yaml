# The official DCASE 2020 task 4 baseline: Mean Teacher on a CRNN. docs/settings.md explains the settings.
stage: baseline
based_on: baseline           # A copy of this file takes what it lacks from here
brain: !name:glmt_lobes.MeanTeacher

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
held_out_strong_share: 0.0   # Above 0, these strong clips choose the epoch, in place of validation

number_of_epochs: 200
batch_mix: {weak: 6, strong: 6, unlabelled: 12}
overlay_share: 0.0           # Of the clips, to which mixup adds another
batch_plan: !new:glmt_lobes.MixedBatches
  batch_mix: !ref <batch_mix>
  in_pairs: !ref <overlay_share>
mixup: !new:glmt_lobes.Mixup
  share: !ref <overlay_share>
ramp_up_epochs: 50
lr: 0.001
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
teacher_decay: 0.999
teacher_snr_db: 30           # Noise on the teacher's linear mel values
clip_loss_on_strong: false
frame_weight: 1.0            # Of the frame loss on strong clips
self_training_weight: 0.0    # Of the teacher's frame pseudo-labels on the other clips

normalizer: !new:glmt_lobes.DomainNormalizer
  n_mels: !ref <n_mels>
  separate: false

bn_momentum: 0.99
cnn_size: 128
cnn: !new:glmt_lobes.BaselineFrontEnd
  n_mels: !ref <n_mels>
  filters: [16, 32, 64, !ref <cnn_size>, !ref <cnn_size>, !ref <cnn_size>, !ref <cnn_size>]
  time_pooling: [2, 2, 1, 1, 1, 1, 1]
  band_pooling: [2, 2, 2, 2, 2, 2, 2]
  dropout: 0.5
  momentum: !ref <bn_momentum>
rnn_size: 128
attention_softmax: classes
student: !new:glmt_lobes.EventNetwork
  front_end: !ref <cnn>
  frame_scorer: !new:glmt_lobes.FrameScorer
    input_size: !ref <cnn_size>
    n_classes: !ref <n_classes>
    rnn: gru
    hidden_size: !ref <rnn_size>
    layers: 2
    dropout: 0.0
    output_dropout: 0.5
  instance_pooling: !new:glmt_lobes.InstanceAttentionPooling
    input_size: !ref <rnn_size> * 2
    n_classes: !ref <n_classes>
    softmax_over: !ref <attention_softmax>
  initialisation: baseline

modules:                     # The brain adds the teacher, a copy of the student
  normalizer: !ref <normalizer>
  student: !ref <student>

losses:                      # Null, or a weight of 0, leaves one out
  clip: !new:glmt_lobes.ClipLoss
    scores: student.instance_clip
    on_strong: !ref <clip_loss_on_strong>
  frame: !new:glmt_lobes.FrameLoss
    weight: !ref <frame_weight>
  frame_consistency: !new:glmt_lobes.ConsistencyLoss
    scores: frames
    weight: !ref <consistency_weight>
    schedule: !ref <consistency_schedule>
  clip_consistency: !new:glmt_lobes.ConsistencyLoss
    scores: instance_clip
    weight: !ref <consistency_weight>
    schedule: !ref <consistency_schedule>
  self_training: !new:glmt_lobes.SelfTrainingLoss
    weight: !ref <self_training_weight>
    schedule: !ref <consistency_schedule>

detectors:
  Baseline: {network: student}

decoding:
  gate: none
  threshold: 0.5
  window: 0.44625            # Seven frames
  median_passes: 1
