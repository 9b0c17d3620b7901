from scratchlm.adaptation.cache import CacheSettings as CacheSettings
from scratchlm.adaptation.dynamic import DynamicSettings as DynamicSettings
