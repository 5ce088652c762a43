"""Fine-tuning and distillation, on Transformers' Trainer."""
