# For a study of a real table, whichever score it is compared on.
risk: {y: risk}
auc: {y: auc}
target_auc: {y: target_auc}
