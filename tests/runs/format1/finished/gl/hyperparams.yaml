# Step 1: Guided Learning, at the paper's sizes. docs/training.md explains the settings.
stage: gl

# ---- Common to gl.yaml, mt.yaml and baseline.yaml ----
seed: 1
__set_seed: !apply:torch.manual_seed [!ref <seed>]
system: "toy,plus,tiny"      # The name in tables; presets replace it
outside_data:                # Text for the results; a pretrained encoder is named there anyway

data_folder: "corpus"
subsets: {}                  # Paths, in place of the folder layout
window_seconds: 4            # Longer recordings are cut to this
validation_share: 0.15       # Split off if the corpus has no validation set
n_classes: 4                 # Set from the corpus
output_folder: "finished/gl" # null: results/<seed>/<stage>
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
  band_gain_db: 6.0
  band_shift: 0.04
# ---- End of the common block ----

number_of_epochs: 2
batch_size: 16
min_labelled_share: 0.75     # Of each batch, if the corpus has less
lr: 0.005
lr_schedule: !new:glmt_lobes.Schedule
  decay: 1.0
  decay_epochs: 10
  anneal_epochs: !ref <number_of_epochs>
epoch_counter: !new:speechbrain.utils.epoch_loop.EpochCounter
  limit: !ref <number_of_epochs>
opt_class: !name:glmt_lobes.Muon {lr: !ref <lr>, n_classes: !ref <n_classes>}
pt_noise: 0.0                # Gaussian, on PT's input, in natural-log units
keep_last_ps: true           # Keep PS's last epoch, not its best as a detector
ps_teaches_pt: false         # Lin et al.'s return path, which the paper leaves out

normalizer: !new:glmt_lobes.DomainNormalizer
  n_mels: !ref <n_mels>
  separate: true             # Real and synthetic clips each have their own statistics

attention_temperature: 4.0   # eATP's; null: the feature size
bn_momentum: 0.1
ps_size: 4
ps_front_end: !new:glmt_lobes.PSFrontEnd
  n_mels: !ref <n_mels>
  filters: [4, 4]
  kernel_sizes: [3, 3]
  band_pooling: [4, 4]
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

tag_encoder:                 # A frozen encoder whose embeddings PT reads in place of the log-mel
encoder_size:                # Its width times the number of its layers that are read
imitator:                    # Has PS's front end learn those embeddings
pt_size: 4
pt_front_end: !new:glmt_lobes.PTFrontEnd
  n_mels: !ref <n_mels>
  filters: [4]
  time_pooling: [4]
  band_pooling: [16]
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

detectors:
  GL-ps: {network: ps}

decoding:
  gate: hard                 # Multiply by the clip decision (hard) or by the clip score (soft)
  threshold: 0.5
  clip_threshold: 0.5
  window: adaptive           # Table 1 for DESED, else Equation 2; or fixed, or seconds
  median_passes: 2
