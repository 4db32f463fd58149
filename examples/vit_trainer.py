"""Fine-tune a pretrained ViT on a folder of photos, with the Hugging Face Trainer. It runs under torchrun too.

python examples/vit_trainer.py FOLDER [--model google/vit-base-patch16-224] [--epochs 3] [--resume]
"""

import argparse

from transformers import AutoImageProcessor, AutoModelForImageClassification, Trainer, TrainingArguments

import imfeed
from imfeed import transforms as T

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="with a sub-folder for each class")
parser.add_argument("--model", default="google/vit-base-patch16-224")
parser.add_argument("--epochs", type=float, default=3)
parser.add_argument("--learning-rate", type=float, default=5e-5)
parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint in vit/")
options = parser.parse_args()

train, valid = imfeed.load(options.folder, "train", channels=3).split(0.2, seed=0, stratify=True)
model = AutoModelForImageClassification.from_pretrained(
    options.model, id2label=dict(enumerate(train.classes)), ignore_mismatched_sizes=True
)
processor, side = AutoImageProcessor.from_pretrained(options.model), model.config.image_size
normalize = T.Normalize(processor.image_mean, processor.image_std)
augment = [T.RandomResizedCrop(side, scale=(0.5, 1)), T.RandomHorizontalFlip(), normalize]

trainer = imfeed.for_transformers(Trainer)(
    model,
    TrainingArguments("vit", num_train_epochs=options.epochs, learning_rate=options.learning_rate, save_steps=100),
    train_dataset=imfeed.Loader(train, 16, transforms=augment, shuffle=True),
    eval_dataset=imfeed.Loader(valid, 32, transforms=[T.Resize((side, side)), normalize]),
    compute_metrics=lambda result: {"accuracy": (result.predictions.argmax(1) == result.label_ids).mean()},
)
trainer.train(resume_from_checkpoint=options.resume)
accuracy = trainer.evaluate()["eval_accuracy"]
if trainer.is_world_process_zero():
    print(f"accuracy {accuracy:.1%} on {len(valid)} held-out photos")
