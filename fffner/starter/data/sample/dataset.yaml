title: Freight notes (bundled sample)
credit: Written and labelled by a language model for fffner. Its scores are no evidence of accuracy.
model_labelled: true
label_names:
  PERSON: person
  COMPANY: company
  LOCATION: location
  DATE: date
  GOODS: goods
