"""Fine-tunes a pretrained timm model on a folder of class folders, with timm's own recipe.

python examples/finetune_timm.py FOLDER [--model resnet18.a1_in1k] [--epochs 5]
"""

import argparse

import timm
import torch

import imfeed

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--model", default="resnet18.a1_in1k")
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--batch-size", type=int, default=32)
parser.add_argument("--size", type=int, default=224)
args, device = parser.parse_args(), "cuda" if torch.cuda.is_available() else "cpu"

data = imfeed.load(args.folder, channels=3)
train, valid = (data["train"], data["valid"]) if "valid" in data else data["train"].split(0.2)
model = timm.create_model(args.model, pretrained=True, num_classes=train.num_classes).to(device)

config = timm.data.resolve_model_data_config(model) | {"input_size": args.size}
augment = timm.data.create_transform(**config, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25)
mixup = timm.data.Mixup(0.2, 1.0, prob=0.5, label_smoothing=0.1, num_classes=train.num_classes)
shared = {"batch_size": args.batch_size, "to": "torch", "device": device}
train_loader = imfeed.Loader(train, transforms=[augment, mixup], shuffle=True, drop_last=True, **shared)
valid_loader = imfeed.Loader(valid, transforms=timm.data.create_transform(**config), **shared)

optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=args.epochs * len(train_loader))
for epoch in range(1, args.epochs + 1):
    model.train()
    for images, soft_labels in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), soft_labels).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    with torch.inference_mode():
        right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in valid_loader)
    print(f"epoch {epoch}: accuracy {right / len(valid):.1%} on {len(valid)} images")
torch.save({"model": model.state_dict(), "classes": list(train.classes)}, "finetuned.pt")
