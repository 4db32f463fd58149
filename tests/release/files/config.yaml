version: 1
data: {source: data, root: .}
split: {held_out: 6, shuffle: false}
loader: {batch_size: 5, dtype: uint8, transforms: [Grayscale]}
train:
  weights: balanced
  transforms:
    - RandomResizedCrop: {size: 6, scale: [0.2, 1]}
    - RandomApply: {p: 0.7, transforms: [RandomVerticalFlip, {ColorJitter: {brightness: 0.4}}]}
    - Views: [[RandomHorizontalFlip], []]
test: {batch_size: 2}
